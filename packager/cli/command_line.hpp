#pragma once

namespace cubinet {

// Parses main's arguments, runs the verb that they name, and returns the exit status.
int run_command_line(int count, char** words);

}  // namespace cubinet
