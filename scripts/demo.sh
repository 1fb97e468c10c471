#!/usr/bin/env bash
# From raw text to samples, in a new folder under runs/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
PATH=$root/build/bin:$PATH

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

mkdir -p runs
folder=$(mktemp -d runs/demo-XXXX)
cd "$folder"
cp "$root"/examples/{recipe,demo}.toml .
mkdir text
# The fortunes package has an index beside each text, and some of its files are pictures.
find /usr/share/games/fortunes -maxdepth 1 -type f ! -name '*.*' ! -name '*art' -exec cp -t text {} +

show triax curate recipe.toml
show triax tokenizer train corpus --vocab-size 2048 --output tokenizer
show triax tokenize corpus --tokenizer tokenizer --output tokens/fortunes
show triax train demo.toml "$@"
for prompt in "The meaning of life is" "A computer" "Never"; do
  show triax generate run --prompt "$prompt" --max-tokens 40 --temperature 0.7 --top-k 40
done
show triax report run corpus
printf '\nEverything is in %s. Open its report.html in a browser.\n' "$folder"
