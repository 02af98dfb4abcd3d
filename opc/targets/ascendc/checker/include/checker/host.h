// The host API. Each of the toolkit's host headers stands for this one.
#pragma once

#include "definition.h"
#include "tiling.h"
