// PASSES: tile-assign-slots,tile-insert-barriers
// Abs needs a second slot, since the product reads its operand again. The product overwrites the first.
// CHECK: tile.slot(symbol=slot0
// CHECK-NEXT: tile.slot(symbol=slot1
// CHECK: tile.buffer(slot=slot0)
// CHECK: instruction=Duplicate
// CHECK-NEXT: tile.buffer(slot=slot1)
// CHECK-NEXT: tile.barrier()
// CHECK-NEXT: instruction=Abs
// CHECK-NEXT: tile.buffer(slot=slot0)
// CHECK-NEXT: tile.barrier()
// CHECK-NEXT: instruction=Mul
builtin.module {
  builtin.module @Example {
    tile.schedule(title=streamed, extents=[4096], kinds=[walked]) {
    ^bb0(%out: !opc.tensor<"f32[4096]">):
      tile.walk() {
        %a = tile.buffer() : f32[t0]
        tile.vector(%a, instruction=Duplicate, count=t0)
        %b = tile.buffer() : f32[t0]
        tile.vector(%b, %a, instruction=Abs, count=t0)
        %c = tile.buffer() : f32[t0]
        tile.vector(%c, %a, %b, instruction=Mul, count=t0)
      }
    }
  }
}
