// PASSES: canonicalize-dims,decompose,fuse-by-unit
// The AI Core has no f64, so the ops in f64 are a fusion of their own.
// CHECK: between the AI Core and the AI CPU
// CHECK: opc.exp
// CHECK: between the AI Core and the AI CPU
// CHECK: opc.sqrt
// CHECK: it is a result
// CHECK: opc.sin
opc.func @main(%x: f32[n]) {
  %grown = opc.exp(%x)
  %wide = opc.cast(%grown, dtype=f64)
  %root = opc.sqrt(%wide)
  %narrow = opc.cast(%root, dtype=f32)
  %y = opc.sin(%narrow)
  opc.return %y
}
