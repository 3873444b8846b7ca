// Memory for the arrays that a compiled loop makes.
#pragma once

#include "loops/forms.h"

// These two need no GIL. The first takes one of the spares, which may be NULL, if one fits.
gnlp_owner *gnlp_add_block(gnlp_owner **owners, gnlp_owner **spares, long bytes);
void gnlp_free_blocks(gnlp_owner **blocks);

gnlp_owner *gnlp_new_owner(gnlp_border *border, long bytes);
void gnlp_free_owners(gnlp_border *border);
void gnlp_free_spare_blocks(void);
