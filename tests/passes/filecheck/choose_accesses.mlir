// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,vectorize,choose-accesses
opc.func @main(%x: f32[512], %table: f32[100], %rows: i32[256]) {
  // CHECK: cpu.load(%in0, at=2*$0, kind=spaced, stride=2)
  // CHECK: cpu.store({{.*}}kind=contiguous)
  %even = opc.slice(%x, starts=[0], stops=[512], steps=[2])
  // CHECK: cpu.load({{.*}}kind=gather)
  %found = opc.take(%table, %rows, axis=0)
  opc.return %even, %found
}
