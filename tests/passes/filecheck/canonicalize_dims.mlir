// PASSES: canonicalize-dims,dce
opc.func @main(%x: f32[n,1], %y: f32[m,6], %width: i64 = 4) {
  // CHECK: opc.broadcast_to(%x, shape=[2, n, 4])
  %kept = opc.expand(%x, shape=[2, -1, 4], convention=torch)
  // CHECK-NEXT: opc.broadcast_to(%x, shape=[n, 5])
  %onnx = opc.expand(%x, shape=[1, 5], convention=onnx)
  // CHECK-NEXT: opc.guard(int(width)>=0
  // CHECK-NEXT: opc.broadcast_to(%x, shape=[n, width])
  %late = opc.expand(%x, %width, shape=[-1, -2], convention=paddle)
  // CHECK: opc.reshape(%y, shape=[m, 3, 2])
  %copied = opc.reshape(%y, shape=[0, -1, 2], convention=onnx)
  // The chain that computes a shape goes away.
  // CHECK-NOT: opc.shape_of
  // CHECK-NOT: opc.concat
  // CHECK: opc.reshape(%y, shape=[6, m])
  %sizes = opc.shape_of(%y)
  %order = opc.constant([1, 0])
  %swapped = opc.gather(%sizes, %order)
  %turned = opc.reshape(%y, shape=%swapped)
  // CHECK: opc.guard(m==1 or m==n or n==1
  // CHECK: opc.add({{.*}}) : f32[broadcast(m,n),6]
  %sum = opc.add(%x, %y)
  opc.return %kept, %onnx, %late, %copied, %turned, %sum
}
