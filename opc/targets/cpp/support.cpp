// The support code that opc compiles once, and links with every model. OPC_UNIT selects one object.
#include "opc/options.h"

#if OPC_UNIT == 0
#include "opc/support/pool.h"
#include "opc/support/sessions.h"
#include "opc/support/weights.h"
#else
#include "opc/product.h"

namespace opc {
#if OPC_UNIT == 1
OPC_PRODUCTS(, Strided);
#elif OPC_UNIT == 3
OPC_PRODUCTS(, Tabled);
#else
template void pack<Floats>(f32*, const f32*, i64, i64, i64, i64, i64);
#endif
}  // namespace opc
#endif
