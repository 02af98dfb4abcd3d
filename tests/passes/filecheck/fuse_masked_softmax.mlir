// PASSES: canonicalize-dims,decompose,cse,dce,fuse
// CHECK: opc.fusion
// CHECK-NOT: opc.fusion
opc.func @main(%scores: f32[b,12,s,s], %mask: bool[b,1,1,s]) {
  %masked = opc.where(%mask, %scores, -10000.0)
  %y = opc.softmax(%masked)
  opc.return %y
}
