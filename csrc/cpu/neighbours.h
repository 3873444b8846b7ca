// A peak that lies near a region's face has a foot in the region beyond, whose own samples may all
// miss it. With no formula to survey, only the narrow regions next door tell of that.
#pragma once

#include "portable/cubature.h"

// Raises the error of each region that touches a far narrower and denser one, to what that one
// holds beyond the region's own density. Both lists have all the regions, and are shuffled.
void gn_heed_neighbours(double **narrow, double **wide, int64_t count, int dimensions, int parts);
