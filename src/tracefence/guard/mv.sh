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

# Every name but the last is a source. So is the last, if an option has named the target.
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
        --*=*) ;;
        --su*) is_value=yes ;;
        --*) ;;
        -?*)
            # Of the short options only -t and -S take a value: the rest of the word, or else the next word.
            case ${word#"${word%%[tS]*}"} in
                t) has_target=yes is_value=yes ;;
                t*) has_target=yes ;;
                S) is_value=yes ;;
            esac
            ;;
        *) check "$last"; last=$word ;;
    esac
done
[ -z "$has_target" ] || check "$last"
command -p mv "$@"
