# SPDX-License-Identifier: MIT
# Completion of xsys for bash. It asks the binary, so it knows every option that the binary has.
# shellcheck shell=bash

# _xsys_offer PREFIX WORD...: offer the words that start with what follows PREFIX in $typed.
_xsys_offer() {
	local prefix=$1 word
	shift
	for word in "$@"; do
		[[ $prefix$word != "$typed"* ]] || COMPREPLY+=("$prefix$word")
	done
}

# _xsys_value NAME CHOICES
_xsys_value() {
	local choices pids=(/proc/[0-9]*)

	read -ra choices <<<"$2"
	[ "$1" != PID ] || choices=("${pids[@]#/proc/}")
	if [ ${#choices[@]} -gt 0 ]; then
		_xsys_offer "${typed%"${typed##*,}"}" "${choices[@]}"
	elif [[ $1 = @(DIR|FILE|NAME|PATH) ]]; then
		compopt -o default 2>/dev/null
	fi
}

# _xsys_in_command OPTION...: whether the COMMAND has begun before the word being typed.
_xsys_in_command() {
	local i word before

	for ((i = 2; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]} before=${COMP_WORDS[i - 1]}
		[[ $word = @(-*|=|:) || $before = @(=|:) || " $* " = *" $before= "* ||
			"$before $word" = "-f "@(true|false) ]] || return 0
	done
	return 1
}

_xsys() {
	local typed=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
	local program=${COMP_WORDS[0]/#\~/$HOME} spelling value choices words=()

	COMPREPLY=()
	if [ "$COMP_CWORD" = 1 ]; then
		mapfile -t words < <("$program" --help | sed -n 's/^  \([a-z]*\)  .*/\1/p')
		_xsys_offer "" "${words[@]}" --help --version
		return
	fi
	# Bash makes a word of the "=".
	if [ "$typed" = = ]; then
		typed=
	elif [ "$before" = = ]; then
		before=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	while IFS=';' read -r spelling value choices _; do
		if [ "$spelling" = "$before" ] && [ -n "$value" ]; then
			_xsys_value "$value" "$choices"
			return
		fi
		words+=("$spelling${value:+=}")
	done < <("$program" "${COMP_WORDS[1]}" --list-options 2>/dev/null)
	if "$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -qF '[--] COMMAND'; then
		if _xsys_in_command "${words[@]}"; then
			compopt -o default 2>/dev/null
			return 0
		fi
		[[ $typed = @(-*|*/*) ]] || mapfile -t COMPREPLY < <(compgen -c -- "$typed")
	fi
	if [[ $typed != -* ]]; then
		compopt -o default 2>/dev/null
		return 0
	fi
	_xsys_offer "" "${words[@]}"
	[[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -F _xsys xsys asys
