// PASSES: canonicalize-dims,decompose,cse,dce,fuse
// The sum is a second result of the one kernel.
// CHECK: opc.fusion({{.*}}) : f32[n,768], f32[n,768]
// CHECK-NOT: opc.fusion
opc.func @main(%x: f32[n,768], %r: f32[n,768], %w: f32[768], %b: f32[768]) {
  %h = opc.add(%x, %r)
  %y = opc.layer_norm(%h, %w, %b)
  opc.return %y, %h
}
