_omk() {
  local IFS=$'\n' line=${COMP_LINE:0:COMP_POINT} word
  COMPREPLY=($(omk completion --line "$line" 2>/dev/null | cut -f1))
  # bash replaces only what follows the last colon.
  word=${line##* }
  [[ $word == *:* ]] && COMPREPLY=("${COMPREPLY[@]#"${word%:*}":}")
  return 0
}
complete -o default -F _omk omk
