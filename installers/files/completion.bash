# shellcheck shell=bash
# Bash completion for stepscope. Commands, flags and choices are read from its own help, so they cannot go stale.

_stepscope_runs() {
    local file library=${STEPSCOPE_LIBRARY:-${XDG_DATA_HOME:-$HOME/.local/share}/stepscope/runs}
    for file in "$library"/*.stepscope; do
        [[ ! -f $file ]] || basename -s .stepscope -- "$file"
    done
}

_stepscope_candidates() {
    local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]}
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'
    elif [[ $current == -* ]]; then
        "$program" "$command" --help | sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*/\2/p'
    elif [[ $previous == --* && $previous != --json ]]; then
        "$program" "$command" --help | grep -F -- "  $previous " | sed -n 's/^[^{]*{\([^}]*\)}.*/\1/p' | tr , '\n'
    elif [[ $command =~ ^(open|show|compare|report|export|whatif)$ && $previous != -o ]]; then
        _stepscope_runs
    fi
}

_stepscope() {
    local candidate
    COMPREPLY=()
    # What follows `--` is the user's own command.
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
    # Not compgen -W, which would expand whatever a run's name holds.
    while IFS= read -r candidate; do
        [[ $candidate != "$2"* ]] || COMPREPLY+=("$(printf %q "$candidate")")
    done < <(_stepscope_candidates "$@" 2>/dev/null)
}

complete -o default -F _stepscope stepscope
