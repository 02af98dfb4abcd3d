// The support code that opc compiles once, and links with every model.
#include "opc/options.h"
#include "opc/support/pool.h"
#include "opc/support/sessions.h"
#include "opc/support/weights.h"
