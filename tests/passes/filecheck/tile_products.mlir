// PASSES: infer-shapes,decompose,dce,fuse,tile-products
// The right operand is packed into panels. Each block is multiplied, then finished by the epilogue.
// CHECK: opc.kernel(%w, sources=[pack]
// CHECK-SAME: f32[1,7,3200]
// CHECK: opc.kernel(%x, %b,
// CHECK: cpu.microkernel(
// CHECK-SAME: floats::product
// CHECK-SAME: sizes=[min(n-144*$0,144), min(100-64*$1,64), 200,
// CHECK: function=tanh
// CHECK-NOT: opc.fusion
opc.func @main(%x: f32[n,200], %w: f32[200,100], %b: f32[100]) {
  %p = opc.matmul(%x, %w)
  %s = opc.add(%p, %b)
  %y = opc.tanh(%s)
  opc.return %y
}
