// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,narrow-intermediates
// Only a kernel reads the indices, so they are stored as i32.
// CHECK: opc.kernel(%x{{.*}} : i32[64]
// CHECK: opc.kernel(
// CHECK: opc.load(%in0{{.*}} : i32[]
opc.func @main(%x: f32[64,500]) {
  %best = opc.argmax(%x, axis=1)
  %as_float = opc.astype(%best, dtype=f32)
  %column = opc.reshape(%as_float, [64, 1])
  %y = opc.multiply(%column, %as_float)
  opc.return %y
}
