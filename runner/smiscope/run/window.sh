#!/bin/sh
# SPDX-License-Identifier: MIT
# Marks the ends of the timed window. It uses only builtins, as starting a program would blur them.
snapshot() {
	if [ -e /proc/smidriver/status ]; then
		_text=
		while IFS= read -r _line; do _text="$_text$_line
"; done < /proc/smidriver/status
		printf %s "$_text"
	else
		while read -r _now _ _ns _; do
			[ "$_now" != now ] || break
		done < /proc/timer_list
		printf 'state: stopped\nnow_ns: %s\n' "$_ns"
	fi
}
window_begin() { snapshot > "$TRIAL/window-begin.txt"; }
window_end() { snapshot > "$TRIAL/window-end.txt"; }
