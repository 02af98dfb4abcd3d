// PASSES: canonicalize-dims,decompose,split-reductions,dce
opc.func @main(%x: f32[1000000], %short: f32[100]) {
  // CHECK: opc.reduce({{.*}}) : f32[122]
  %long = opc.sum(%x)
  // CHECK: opc.reduce(%short, kind=sum, axes=[0]) : f32[]
  %small = opc.sum(%short)
  opc.return %long, %small
}
