// PASSES: canonicalize-dims,simplify,dce
opc.func @main(%x: f32[3]) {
  // CHECK: opc.constant(value=[2.0, 4.0, 6.0], dtype=f32)
  %c = opc.constant([1.0, 2.0, 3.0], dtype=f32)
  %twice = opc.add(%c, %c)
  // A broadcast constant does not swell.
  // CHECK-NEXT: opc.broadcast_to({{.*}}) : f32[1000,3]
  %big = opc.broadcast_to(%twice, shape=[1000, 3])
  // CHECK-NEXT: opc.full(shape=[1000, 1000], value=9.0, dtype=f32)
  %three = opc.full([1000, 1000], 3.0)
  %nine = opc.multiply(%three, %three)
  // Times 1 goes. Plus 0 stays, because it turns -0.0 into 0.0.
  // CHECK-NOT: opc.multiply
  // CHECK: opc.add(%x,
  %same = opc.multiply(%x, 1)
  %plus = opc.add(%same, 0)
  opc.return %big, %nine, %plus
}
