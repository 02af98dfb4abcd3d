// PASSES: canonicalize-dims,simplify,dce
opc.func @main(%x: f32[n,4,6]) {
  // CHECK: opc.func
  // CHECK-NEXT: opc.reshape(%x, shape=[n, 1, 24])
  %flat = opc.reshape(%x, shape=[-1, 24])
  %lifted = opc.unsqueeze(%flat, axes=[1])
  // CHECK-NEXT: opc.transpose(%x, axes=[1, 2, 0])
  // The second transpose cancels the first.
  %t = opc.transpose(%x, axes=[1, 2, 0])
  %back = opc.transpose(%t, axes=[2, 0, 1])
  // CHECK-NEXT: opc.broadcast_to(%x, shape=[3, 2, n, 4, 6])
  %b = opc.expand(%back, shape=[2, -1, -1, -1])
  %wide = opc.expand(%b, shape=[3, -1, -1, -1, -1])
  // CHECK-NEXT: opc.strided(%x, starts=[0, 0, 5], shape=[n, 4, 5], steps=[1, 1, -1])
  %s = opc.slice(%x, starts=[1], stops=[none], axes=[2])
  %turned = opc.reverse(%s, axes=[2])
  // A reshape does not merge across a transpose.
  // CHECK-NEXT: opc.reshape(
  %mixed = opc.reshape(%t, shape=[24, -1])
  // CHECK-NEXT: opc.return
  opc.return %lifted, %wide, %turned, %mixed
}
