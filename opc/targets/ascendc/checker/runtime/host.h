// What a project's host library has registered.
#pragma once

#include <string>

#include "checker/host.h"

namespace checker {

// Reports each operator with its tensors, attributes and tiling structs.
void describe_operators();
const ops::OpDef::Parts& operator_named(const std::string& type);

// Whether the tiling function asked for the system's share of the workspace, which the kernel does not see.
inline bool reserves_system_workspace = false;

}  // namespace checker
