// What a command needs of a GPU's memory at once, however small the pieces of its host arrays are.
#pragma once

#include "runtime/program.h"

// In bytes, with a margin, and without the tables. The command must have its plan.
int64_t gn_least_workspace(const gn_command *command);
