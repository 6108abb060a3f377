#compdef xsys asys
# SPDX-License-Identifier: MIT
# Completion of xsys for zsh. It asks the binary, so it knows every option that the binary has.

local program=${~words[1]} spelling value choices help action
local -a specs

if (( CURRENT == 2 )); then
	specs=(${(f)"$($program --help | sed -n 's/^  \([a-z]*\)   */\1:/p')"})
	_describe subcommand specs
	return
fi

shift words
(( CURRENT-- ))
while IFS=';' read -r spelling value choices help; do
	case $value in
	PID) action=_pids ;;
	DIR) action='_files -/' ;;
	FILE | NAME | PATH) action=_files ;;
	*) action=' ' ;;
	esac
	[[ -z $choices ]] || action="_sequence compadd - $choices"
	specs+=("*$spelling${value:+=}[${help//[\[\]]/}]${value:+:${value//:/ }:$action}")
done < <($program $words[1] --list-options 2>/dev/null)

if [[ $($program $words[1] --help 2>/dev/null) = *'[--] COMMAND'* ]]; then
	_arguments -S $specs '(-)1:command: _command_names -e' '*:argument:_files'
else
	_arguments -S $specs '*:file:_files'
fi
