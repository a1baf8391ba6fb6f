// A made-up request with known figures, which many tests share.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { MS, builtin, freshDir, query, script, user } from "./support.js";

export const SELECT = "SELECT * FROM items WHERE id = ?";
export const [INDEX, FIND, RENDER] = ["App\\Shop::index", "App\\Shop::find", "Twig\\Template::render"];

const SHOP_SOURCE = `<?php
const PASSWORD = 'not in any function';

class Shop {
    function index() {
        $this->find();
        return $this->twig->render();
    }

    function find() {
        $rows = $this->db->query($sql);
        return array_unique($rows);
    }
}
`;

/** One second: 600 ms of waiting for a query, 100 ms in find(), then 300 ms in Twig, whose render() recurses. */
export function shop(extra = {}) {
  const path = join(freshDir(), "Shop.php");
  writeFileSync(path, SHOP_SOURCE);
  const index = (line) => [script("/app/index.php", 3), user(INDEX, path, 5, line)];
  const find = (line) => [...index(6), user(FIND, path, 10, line)];
  const render = user(RENDER, "/app/vendor/twig/twig/src/Template.php", 20, 22);
  const stacks = [
    { frames: [...find(11), builtin("PDO::query"), query(SELECT)], wall: 600 * MS },
    { frames: find(12), wall: 100 * MS, cpu: 100 * MS },
    { frames: [...index(7), render], wall: 50 * MS, cpu: 50 * MS },
    { frames: [...index(7), render, render], wall: 200 * MS, cpu: 200 * MS },
    { frames: [...index(7), render, render, builtin("strtr")], wall: 50 * MS, cpu: 50 * MS },
  ];
  return { url: "/shop", stacks, ...extra };
}
