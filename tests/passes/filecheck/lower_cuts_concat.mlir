// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower
// CHECK: opc.for(index=$0, extent=n)
// CHECK-NEXT: opc.for(index=$1, extent=k)
// CHECK-NOT: when=
// CHECK: opc.for(index=$1, extent=5)
// CHECK-NOT: when=
opc.func @main(%x: f32[n,k], %y: f32[n,5]) {
  %z = opc.concat(%x, %y, axis=1)
  opc.return %z
}
