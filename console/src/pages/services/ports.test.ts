import { expect, test } from "vitest";
import { portsOfText, textOfPorts } from "./ports";

test.each(["", "0", "80", "80-89", "1-65535"])("the ports “%s” come back as typed", (text) => {
  expect(textOfPorts(portsOfText(text))).toBe(text);
});

test.each(["http", "80,443", "80-", "-80"])("“%s” is refused, not taken for all ports", (text) => {
  expect(() => portsOfText(text)).toThrow("is not a port");
});
