// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower
// CHECK: opc.for(index=$0, extent=12*n)
// CHECK-NEXT: opc.load(%in0, at=$0)
// CHECK-NEXT: opc.compute({{.*}}, function=exp)
// CHECK-NEXT: opc.store(%out0, {{.*}}, at=$0)
opc.func @main(%x: f32[n,3,4]) {
  %r = opc.reshape(%x, shape=[n, 2, 6])
  %y = opc.exp(%r)
  opc.return %y
}
