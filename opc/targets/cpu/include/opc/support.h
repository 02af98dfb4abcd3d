// Support code is the same for every model. By default each translation unit has its own copy. With
// OPC_LINKS_SUPPORT it is only declared, and comes from objects that opc compiles once.
#pragma once

#ifdef OPC_LINKS_SUPPORT
#define OPC_SUPPORT_NAMESPACE inline namespace linked __attribute__((visibility("hidden")))
#else
#define OPC_SUPPORT_NAMESPACE namespace
#endif
