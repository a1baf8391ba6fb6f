<?php
// A suite with a data provider, mocks and comparisons of arrays.
interface Prices { public function of(string $item): int; }

final class BasketTest extends PHPUnit\Framework\TestCase {
    public function baskets(): Generator {
        for ($n = 1; $n <= 6000; $n++) { yield "basket $n" => [array_fill_keys(range('a', 'e'), $n)]; }
    }

    /** @dataProvider baskets */
    public function testEachItemIsPricedOnce(array $basket): void {
        $prices = $this->createMock(Prices::class);
        $prices->expects($this->exactly(count($basket)))->method('of')->willReturnCallback(fn (string $item): int => $basket[$item]);
        $this->assertEquals(array_values($basket), array_map([$prices, 'of'], array_keys($basket)));
    }
}
