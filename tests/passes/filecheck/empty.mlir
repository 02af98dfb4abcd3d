// PASSES: canonicalize-dims,decompose,dce
opc.func @main(%x: f32[4,0], %y: f32[4,2]) {
  // CHECK-NOT: opc.exp
  // CHECK: opc.full(shape=[4], value=0, dtype=f32)
  %e = opc.exp(%x)
  %sum = opc.sum(%e, axes=[1])
  // CHECK-NEXT: opc.tanh(%y)
  %joined = opc.concat(%e, %y, axis=1)
  %t = opc.tanh(%joined)
  opc.return %sum, %t
}
