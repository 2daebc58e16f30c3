#compdef mlbuild
# Completion of mlbuild for zsh, as `mlbuild completion zsh` writes it.

_mlbuild_label() {
  local pattern=//...
  local -a labels
  [[ $PREFIX == :* ]] && pattern=:all
  labels=(${(f)"$(${~program} targets $pattern 2>/dev/null)"})
  labels=(${labels%%[ \[]*})
  [[ $PREFIX == :* ]] && labels=(:${^labels##*:})
  _wanted labels expl label compadd -a labels
}

_mlbuild_operand() {
  local found=1
  if [[ $CURRENT == 2 && $#verbs != 0 ]]; then
    _describe command verbs && found=0
  fi
  if [[ $operands == *label* && ( $PREFIX == [/:]* || ( -z $PREFIX && $found == 1 ) ) ]]; then
    _mlbuild_label && found=0
  fi
  if [[ $operands == *file* && $found == 1 ]]; then
    _files && found=0
  fi
  return found
}

_mlbuild() {
  local program=$words[1] name=build operands expl
  local -a flags verbs commands=(
    #COMMANDS#
  )
  if (( CURRENT > 2 && ${${(@)commands%%:*}[(Ie)$words[2]]} )); then
    name=$words[2]
    shift words
    (( CURRENT-- ))
  fi
  case $name in
    #CASES#
  esac
  [[ $words[1] == $program ]] && verbs=($commands)
  _arguments -S $flags '*: :_mlbuild_operand'
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _mlbuild "$@"
else
  compdef _mlbuild mlbuild
fi
