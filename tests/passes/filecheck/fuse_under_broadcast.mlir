// PASSES: canonicalize-dims,decompose,cse,dce,fuse
// The exponential would be computed for every row, so it is stored. The negation is cheap.
// CHECK: opc.fusion({{.*}}) : f32[64]
// CHECK-NEXT: opc.exp
// CHECK: opc.fusion({{.*}}) : f32[n,64]
// CHECK: opc.negative
// CHECK-NOT: opc.fusion
opc.func @main(%x: f32[n,64], %a: f32[64], %b: f32[64]) {
  %costly = opc.exp(%a)
  %cheap = opc.negative(%b)
  %wide = opc.expand(%cheap, shape=[n, -1])
  %scaled = opc.multiply(%x, %costly)
  %y = opc.add(%scaled, %wide)
  opc.return %y
}
