#pragma once

#include "emulation/user/cooperative_groups/reduce.h"
