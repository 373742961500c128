#!/usr/bin/env bash
# How the files here were made, by the kgpu of release 098b16c: make.sh PATH-TO-KGPU
# They stand for what users have stored, so none may ever change. stored_test.go opens them.
set -euo pipefail
kgpu=$1
cd "$(dirname "$0")"

awk 'BEGIN { print "a,b,u,v,kind"; for (i = 1; i <= 120; i++) { a = sin(1.7*i); b = cos(0.9*i*i)
  printf "%.3f,%.3f,%.3f,%.3f,%s\n", a, b, sin(2*a) + b, a*b, (a > 0.3 ? "oak" : b > 0 ? "elm" : "ash") } }' >table.csv
printf 'a,b\n0.25,-0.5\n-0.75,0.125\n' >new.csv
printf '1 1:1 3:2\n2 2:1\n-1 1:0.5 2:0.5\n' >sparse.svm
printf '0 1:1 2:1\n' >new.svm
# min(i, j), the covariance of a random walk.
awk 'BEGIN { for (i = 1; i <= 120; i++) for (j = 1; j <= 120; j++) printf "%d%s", (i < j ? i : j), (j < 120 ? "," : "\n") }' | gzip -n >k.csv.gz
awk 'BEGIN { for (j = 1; j <= 120; j++) printf "%g%s", (j < 7.5 ? j : 7.5), (j < 120 ? "," : "\n") }' >new-k.csv
tail -n +2 table.csv | cut -d, -f3 >y.csv

# A line of models.txt is a name, the new points, and the command that the file's name completes.
while read -r name new command; do
  # shellcheck disable=SC2086
  "$kgpu" $command "$name.npz" --quiet >/dev/null || [ "$name" = unconverged ]
  "$kgpu" predict "$name.npz" "$new" -o - --quiet >"$name.out" || [ "$name" = unconverged ]
done <models.txt

# A line of checkpoints.txt is a name, the flag that stops the solver early, and the command.
while read -r name stop command; do
  rm -f "$name.npz"
  # shellcheck disable=SC2086
  "$kgpu" $command "$stop" --checkpoint "$name.npz" --quiet >/dev/null || [ $? = 3 ]
done <checkpoints.txt
