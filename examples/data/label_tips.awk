# Replaces the taxi file's last column, tips, with big_tip: was the tip at least 20% of the fare?
# The file has no quoted cells, so a comma always ends a cell.

# Whole cents, so that a tip of exactly 20% does not depend on how floats round.
function cents(dollars) {
  return int(dollars * 100 + 0.5)
}

BEGIN {
  FS = OFS = ","
}

NR == 1 {
  if ($2 != "fare" || $NF != "tips") {
    print FILENAME ": expected fare as the second column and tips as the last" > "/dev/stderr"
    exit 1
  }
  $NF = "big_tip"
  print
  next
}

# A trip without a fare has no percentage.
$2 + 0 > 0 {
  $NF = (5 * cents($NF) >= cents($2)) ? "yes" : "no"
  print
}
