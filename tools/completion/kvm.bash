# Bash completion for kvm and kasm. It asks the program for its options, devices and entries.
# shellcheck shell=bash

_kvmrt_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

_kvmrt_offer_files() {
    compopt -o filenames 2>/dev/null
    _kvmrt_offer "$@"
}

# What the program prints may come from a file, and compgen would expand it, so only plain words pass.
_kvmrt_offer_found() {
    local pattern=$1
    shift
    _kvmrt_offer -W "$("$program" "$@" 2>/dev/null </dev/null | sed -nE "s/$pattern.*/\1/p")"
}

_kvmrt() {
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 source='' each
    COMPREPLY=()
    # Bash splits --device=cpu and x=x.npy at the sign.
    if [[ $word == = ]]; then word=''; fi
    if [[ $previous == = && ${COMP_WORDS[COMP_CWORD - 2]} == --* ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
    # It splits cuda:1 too, and replaces only what follows the colon.
    if [[ ${COMP_WORDS[*]:0:COMP_CWORD+1} =~ --device(\ =)?\ ([a-z0-9_]+)\ :(\ [a-z0-9_]+)?$ ]]; then
        word=${word#:}
        _kvmrt_offer_found "^${BASH_REMATCH[2]}:([a-z0-9_]+) " devices
        return
    fi
    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $source && -f $each ]]; then source=$each; fi
    done
    case $previous in
    --device)
        _kvmrt_offer -W auto
        _kvmrt_offer_found '^([a-z][a-z0-9_:]*) ' devices
        ;;
    --entry) _kvmrt_offer_found '^[a-z]+ ([A-Za-z0-9_]+)\(' info -- "$source" ;;
    --target) _kvmrt_offer -W 'cpu cpu:asm cpu:llvm cpu:plan ptx spirv' ;;
    cache) _kvmrt_offer -W 'info clear' ;;
    -I | --include-dir) _kvmrt_offer_files -d ;;
    -D | --define | --after | --threads | --blocks | --timeout | --cpu-threads | --max-memory) ;;
    *)
        if [[ $word == -* ]]; then
            _kvmrt_offer_found '^ +[-A-Za-z]*,? *(--[a-z-]+)' --help
        else
            if [[ $program == *kvm && $COMP_CWORD == 1 ]]; then _kvmrt_offer -W 'info devices selftest emit cache'; fi
            _kvmrt_offer_files -f
        fi
        ;;
    esac
}

complete -F _kvmrt kvm kasm
