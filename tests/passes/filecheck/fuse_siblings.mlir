// PASSES: canonicalize-dims,decompose,cse,dce,fuse
// Two results of one shape from one input share a pass.
// CHECK: opc.fusion({{.*}}) : f32[n], f32[n]
// CHECK-NOT: opc.fusion
opc.func @main(%x: f32[n,512]) {
  %low = opc.min(%x, axes=[1])
  %high = opc.max(%x, axes=[1])
  opc.return %low, %high
}
