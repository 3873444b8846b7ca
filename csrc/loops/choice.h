// Where the rest of a loop runs. It goes by counts, never by a clock or by what is cached.
#pragma once

#include "loops/site.h"

extern PyMethodDef gnlp_choice_methods[];

// At the head of a round. It may run any number of rounds, or all.
bool gnlp_choose(gnlp_entry *entry);
