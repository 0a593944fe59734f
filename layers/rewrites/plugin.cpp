#include <kiln/sdk/plugin.h>

KILN_PLUGIN("rewrites");
