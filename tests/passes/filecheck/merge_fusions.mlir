// PASSES: canonicalize-dims,decompose,cse,dce,fuse,merge-fusions
// Two layers are equal. The third has other sizes.
// CHECK: host.launch(%x, kernel=fused0
// CHECK: host.launch(%y, kernel=fused0
// CHECK: host.launch(%z, kernel=fused1
// CHECK: host.kernel(symbol=fused0
// CHECK: host.kernel(symbol=fused1
// CHECK-NOT: host.kernel
opc.func @main(%x: f32[n,8], %y: f32[n,8], %z: f32[n,9]) {
  %a = opc.softmax(%x)
  %b = opc.softmax(%y)
  %c = opc.softmax(%z)
  opc.return %a, %b, %c
}
