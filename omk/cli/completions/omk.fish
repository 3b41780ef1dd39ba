complete -c omk -f -a '(omk completion --line (commandline -cp | string collect) 2>/dev/null; or __fish_complete_path (commandline -ct))'
