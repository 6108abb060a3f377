# SPDX-License-Identifier: MIT
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool || echo bpftool)
PROTOC_C ?= protoc-c
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
# For example SANITIZE=address,undefined, with a BUILD of its own.
SANITIZE ?=

PACKAGES := libbpf libdw libelf libzstd zlib jansson libprotobuf-c sqlite3
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
BPF_ARCH := $(if $(filter aarch64,$(MACHINE)),arm64,x86)

WARNINGS := -Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
USER_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -Iuser -Iinclude \
	-isystem $(BUILD)/generated $(CPPFLAGS)
USER_CFLAGS := $(USER_CPPFLAGS) $(WARNINGS) -Wno-format-truncation -pthread \
	-fstack-protector-strong $(SANITIZER_FLAGS) $(CFLAGS)
USER_LDFLAGS := -pthread -Wl,-z,relro,-z,now $(SANITIZER_FLAGS) $(LDFLAGS)
USER_LIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lm -ldl
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) $(WARNINGS) -Iinclude -Ivmlinux

SOURCES := $(wildcard user/*/*.c user/*/*/*.c)
MESSAGES := $(patsubst proto/%.proto,$(BUILD)/generated/%.pb-c,$(wildcard proto/*.proto))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(MESSAGES:=.o)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

Q := $(if $(V),,@)
step = $(Q)mkdir -p $(@D)$(if $(V),,; printf '  %-5s %s\n' $(1) $@)

.PHONY: all test-tools unit-tests install uninstall clean print-%
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/xsys

$(BUILD)/xsys: $(BUILD)/user/main.o $(BUILD)/libxsys.a
	$(call step,LINK)
	$(Q)$(CC) $(USER_LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/libxsys.a: $(OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c | $(SKELETONS) $(MESSAGES:=.h)
	$(call step,CC)
	$(Q)$(CC) $(USER_CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: proto/%.proto
	$(call step,PROTO)
	$(Q)$(PROTOC_C) -Iproto --c_out=$(@D) $<

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	$(call step,CC)
	$(Q)$(CC) $(USER_CFLAGS) -c -o $@ $<

$(BUILD)/bpf/%.o: bpf/%.bpf.c
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

# Linking the object first drops its DWARF, which the binary has no use for.
$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.o
	$(call step,SKEL)
	$(Q)$(BPFTOOL) gen object $(BUILD)/bpf/$*.linked.o $<
	$(Q)$(BPFTOOL) gen skeleton $(BUILD)/bpf/$*.linked.o name $*_bpf >$@

# Each file of the viewer becomes { "name", "text" }, so that building needs no Node.
$(BUILD)/generated/viewer_assets.h: $(sort $(wildcard $(addprefix user/viewer/*.,html css js)))
	$(call step,EMBED)
	$(Q)for file in $^; do echo "{ \"$${file##*/}\","; \
		od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo "},"; done >$@

$(BUILD)/user/render/html/page.o: $(BUILD)/generated/viewer_assets.h

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(BUILD)/libxsys.a
	$(call step,LINK)
	$(Q)$(CC) $(USER_LDFLAGS) -o $@ $^ $(USER_LIBS) -lcmocka

$(TEST_TOOLS): %: %.o $(BUILD)/libxsys.a
	$(call step,LINK)
	$(Q)$(CC) $(USER_LDFLAGS) -o $@ $^ $(USER_LIBS)

test-tools: $(TEST_TOOLS)

unit-tests: $(UNIT_TESTS)
	$(Q)set -e; for test in $^; do $$test; done

install: all
	install -D -m 755 $(BUILD)/xsys $(DESTDIR)$(PREFIX)/bin/xsys

uninstall:
	rm -f $(DESTDIR)$(PREFIX)/bin/xsys

clean:
	rm -rf $(BUILD)

# For scripts that need the same flags, such as the linters.
print-%:
	@:$(info $($*))

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
