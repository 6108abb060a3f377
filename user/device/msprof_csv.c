// SPDX-License-Identifier: MIT
#include "device/msprof_csv.h"

#include <ctype.h>

#include "base/text.h"

#define MAX_COLUMNS 128
#define MAX_CELL_BYTES 256
#define MAX_TITLE_LINES 8
#define UTF8_MARK "\xef\xbb\xbf"
#define NETWORK_COLUMNS                                                                            \
	"Device_id,Timestamp(us),Bandwidth(MB/s),Rx Bandwidth efficiency(%),rxPacket/s,"           \
	"rxError rate(%),rxDropped rate(%),Tx Bandwidth efficiency(%),txPacket/s,txError rate(%)," \
	"txDropped rate(%),funcId"

static const struct msprof_table tables[] = {
	{ "ai_core_utilization", "Device_id,Core ID" },
	{ "ai_vector_core_utilization", "Device_id,Core ID" },
	{ "cpu_usage", "Device_id,Cpu Type,User(%),Sys(%),IoWait(%),Irq(%),Soft(%),Idle(%)" },
	{ "sys_mem", "Device_id,Memory Total(kB),Memory Free(kB)" },
	{ "hbm", "Device_id,Metric,Read(MB/s),Write(MB/s)" },
	{ "ddr", "Device_id,Metric,Read(MB/s),Write(MB/s)" },
	{ "llc_read_write", "Device_id,Mode,Task,Hit Rate(%),Throughput(MB/s)" },
	{ "npu_mem", "Device_id,event,ddr(KB),hbm(KB),memory(KB),timestamp(us)" },
	{ "pcie", "Device_id,Mode,Min,Max,Avg" },
	{ "hccs", "Device_id,Mode,Max,Min,Average" },
	{ "nic", NETWORK_COLUMNS },
	{ "roce", NETWORK_COLUMNS },
	{ "ub", "Device_id,PortId,TimeStamp,UBRxPortBandWidth(MB/s),UBTxPortBandWidth(MB/s)" },
	{ "dvpp", "Device_id,Engine Type,Dvpp Id,Engine ID,All Time(us),All Frame,All "
		  "Utilization(%)" },
};

struct record {
	char *cells[MAX_COLUMNS];
	size_t count; /* without the empty ones at its end */
};

struct layout {
	char separator;
	size_t nr_columns, nr_cells;
	size_t sources[MAX_COLUMNS]; /* by column: its cell in a record */
};

const struct msprof_table *msprof_table_of(const char *file_name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables) && ends_with(file_name, ".csv"); i++) {
		if (!starts_with(file_name, tables[i].name))
			continue;

		const char *rest = file_name + strlen(tables[i].name);

		if (streq(rest, ".csv") || starts_with(rest, "_slice_") ||
		    (*rest == '_' && isdigit((unsigned char)rest[1])))
			return &tables[i];
	}
	return NULL;
}

/* Unquotes in place. Returns the character that ended the cell. */
static char next_cell(char **rest, char separator, char **cell)
{
	char *from = *rest + strspn(*rest, " "), *to = *rest, end;
	bool is_quoted = *from == '"';

	for (from += is_quoted; *from; from++) {
		if (is_quoted && *from == '"' && from[1] != '"')
			is_quoted = false;
		else if (!is_quoted && (*from == separator || *from == '\n' || *from == '\r'))
			break;
		else if (is_quoted && *from == '"')
			*to++ = *from++;
		else
			*to++ = iscntrl((unsigned char)*from) ? ' ' : *from;
	}
	end = *from;
	*to = '\0';
	*cell = text_trim(*rest);
	*rest = from + !!end;
	return end;
}

/* Skips empty lines. False at the end. */
static bool next_record(char **rest, char separator, struct record *record)
{
	for (record->count = 0; !record->count && **rest;) {
		char end = separator, *cell;

		for (size_t i = 0; end == separator; i++) {
			end = next_cell(rest, separator, &cell);
			if (i < MAX_COLUMNS)
				record->cells[i] = cell;
			if (i < MAX_COLUMNS && *cell)
				record->count = i + 1;
		}
	}
	return record->count;
}

/* Letter case, spaces and underscores do not matter. */
static bool is_same_name(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += strspn(a, " _");
		b += strspn(b, " _");
		if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
			return *a == *b;
	}
}

static size_t find_cell(const struct record *record, const char *name)
{
	size_t at = 0;

	while (at < record->count && !is_same_name(record->cells[at], name))
		at++;
	return at;
}

static void add_column(struct layout *layout, size_t cell, const char *name, struct buffer *out)
{
	buffer_printf(out, "%s%.*s", layout->nr_columns ? "\t" : "", MAX_CELL_BYTES, name);
	layout->sources[layout->nr_columns++] = cell;
}

/* False, with nothing written, if @header is not the table's. */
static bool write_header(const struct msprof_table *table, struct record *header,
			 struct layout *layout, struct buffer *out)
{
	const char *second = strchr(table->columns, ',') + 1;
	AUTO_FREE char *required = xstrndup(second, strcspn(second, ","));
	AUTO_FREE char *known = xstrdup(table->columns);
	char *rest = known;

	if (find_cell(header, required) == header->count || header->count < 2)
		return false;
	for (const char *name; (name = text_next_item(&rest));) {
		size_t at = find_cell(header, name);

		if (at < header->count) {
			add_column(layout, at, name, out);
			*header->cells[at] = '\0';
		}
	}
	for (size_t at = 0; at < header->count; at++)
		if (*header->cells[at])
			add_column(layout, at, header->cells[at], out);
	layout->nr_cells = header->count;
	buffer_printf(out, "\n");
	return true;
}

/* Tries each separator on the first lines. Returns where the rows begin, or 0. */
static size_t find_header(const struct msprof_table *table, const char *text, struct layout *layout,
			  struct buffer *out)
{
	for (const char *separator = ",;\t|"; *separator; separator++) {
		AUTO_FREE char *copy = xstrndup(text, (size_t)MAX_COLUMNS * MAX_CELL_BYTES);
		char *rest = copy;
		struct record header;

		layout->separator = *separator;
		for (int i = 0; i < MAX_TITLE_LINES && next_record(&rest, *separator, &header); i++)
			if (write_header(table, &header, layout, out))
				return rest - copy;
	}
	return 0;
}

static const char *normalize_cell(char *cell, char separator)
{
	static const char *const missing[] = { "N/A", "NA", "#N/A", "NaN", "None", "null", "-" };
	char *comma = strchr(cell, ',');

	for (size_t i = 0; i < ARRAY_SIZE(missing); i++)
		if (!strcasecmp(cell, missing[i]))
			return "";
	/* msprof never groups digits, so in such a file a lone comma is the decimal mark. */
	if (separator != ',' && comma && comma == strrchr(cell, ',') &&
	    !cell[strspn(cell, "+-0123456789,eE")])
		*comma = '.';
	return cell;
}

const char *msprof_csv_normalize(const struct msprof_table *table, struct buffer *csv,
				 size_t max_bytes, struct buffer *out)
{
	struct layout layout = {};
	struct record record;

	if (!csv->len)
		return "it is empty";
	if (memchr(csv->data, '\0', csv->len))
		return "it is not UTF-8 text";

	char *rest = csv->data + (starts_with(csv->data, UTF8_MARK) ? strlen(UTF8_MARK) : 0);
	size_t header_bytes = find_header(table, rest, &layout, out);

	if (!header_bytes)
		return "its header lacks the columns that such a file has";
	rest += header_bytes;
	while (out->len < max_bytes && next_record(&rest, layout.separator, &record)) {
		if (record.count > layout.nr_cells)
			return "a row has more cells than the header";
		for (size_t i = 0; i < layout.nr_columns; i++) {
			size_t at = layout.sources[i];

			buffer_printf(out, "%.*s%c", MAX_CELL_BYTES,
				      at < record.count ?
					      normalize_cell(record.cells[at], layout.separator) :
					      "",
				      i + 1 < layout.nr_columns ? '\t' : '\n');
		}
	}
	return NULL;
}
