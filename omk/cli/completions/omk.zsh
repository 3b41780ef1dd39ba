_omk() {
  local -a found
  found=(${(f)"$(omk completion --line "${words[1,CURRENT]}" 2>/dev/null)"})
  found=("${(@)found//:/\\:}")
  found=("${(@)found//$'\t'/:}")
  if (( $#found )); then _describe omk found; else _files; fi
}
compdef _omk omk
