#!/bin/sh
# The `mv` of a confined command. A folder that holds a protected entry is a mount point, so the real one
# would copy it and delete what it can, which parts a repository from its .git. The mounts protect; this
# only spares the agent the mess.

check() {
    if [ -d "$1" ] && [ ! -L "$1" ] && mountpoint -q -- "$1" 2>/dev/null; then
        printf "mv: cannot move '%s': it is or holds something protected, such as .git. Nothing was moved.\n" "$1" >&2
        exit 1
    fi
}

last= has_target= is_value= options_ended=
for word; do
    if [ -n "$is_value" ]; then
        is_value=
        continue
    fi
    case $options_ended$word in
        --) options_ended=yes ;;
        --t*=*) has_target=yes ;;
        --t*) has_target=yes is_value=yes ;;
        --*) ;;
        -*t?*) has_target=yes ;;
        -*t) has_target=yes is_value=yes ;;
        -?*) ;;
        *) check "$last"; last=$word ;;
    esac
done
[ -z "$has_target" ] || check "$last"  # otherwise it is the destination
command -p mv "$@"
