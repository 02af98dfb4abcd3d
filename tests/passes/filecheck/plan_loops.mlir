// PASSES: canonicalize-dims,decompose,dce,fuse,merge-fusions,lower,outline-kernels,plan-memory
// The carry changes hands without a copy, and the stack is written where it lies.
opc.func @main(%h: f32[4], %xs: f32[n,4]) {
  %last, %ys = opc.scan(%h, xs=[%xs]) step(%carry, %x) {
    %next = opc.multiply(%carry, %x)
    opc.return %next, %x
  }
  opc.return %last, %ys
}
// CHECK: %carry = host.variable
// CHECK: %ys = host.variable
// CHECK: host.while(counter=step, limit=[n])
// CHECK-NOT: host.copy
// CHECK: host.reuse(%ys)
// CHECK-NOT: host.copy
// CHECK: host.move({{.*}}, %carry)
