# Turns the file LOCK into a C++ string literal, in LOCK.inc. A lock percent-encodes its names.
file(READ "${LOCK}" text)
file(WRITE "${LOCK}.inc" "R\"cubinet(${text})cubinet\"\n")
