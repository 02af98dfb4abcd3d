// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,hoist-reciprocals,vectorize,prefetch
// The one division comes before the last loop, which asks for the next row.
// CHECK: cpu.fold
// CHECK: function=divide
// CHECK-NEXT: cpu.for
// CHECK: cpu.prefetch(%in0, at=512*$0+$1+512, every=2)
// CHECK-NOT: function=divide
opc.func @main(%x: f32[n,512]) {
  %squares = opc.multiply(%x, %x)
  %total = opc.sum(%squares, axes=[1], keepdims=true)
  %y = opc.divide(%x, %total)
  opc.return %y
}
