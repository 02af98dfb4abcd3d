// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower-for-cpu
// Three channels are written out, sum and all, and stored together.
// CHECK: opc.for(index=$0, extent=n)
// CHECK-NOT: opc.fo
// CHECK: opc.store(%out0{{.*}}, %{{.*}}, %{{.*}}, %{{.*}}, at=3*$0)
// A transpose goes tile by tile.
// CHECK: opc.for(index=$0, extent=3)
// CHECK-NEXT: opc.for(index=$1, extent=2)
// CHECK-NEXT: opc.for(index=$2, extent=16)
// CHECK-NEXT: opc.for(index=$3, extent=1024)
opc.func @main(%x: f32[n,3], %m: f32[2048,48]) {
  %total = opc.sum(%x, axes=[1], keepdims=true)
  %y = opc.subtract(%x, %total)
  %t = opc.transpose(%m)
  opc.return %y, %t
}
