// PASSES: canonicalize-dims,decompose,block-columns,dce
opc.func @main(%x: f32[2051,80], %short: f32[100,80]) {
  // CHECK: opc.reduce({{.*}}) : f32[1,64,1,80]
  // CHECK: opc.strided({{.*}}) : f32[1,3,80]
  %tall = opc.max(%x, axes=[0])
  // CHECK: opc.reduce(%short, kind=sum, axes=[0]) : f32[80]
  %small = opc.sum(%short, axes=[0])
  opc.return %tall, %small
}
