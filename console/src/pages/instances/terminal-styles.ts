/** xterm.js styles itself in two ways that the content security policy would refuse. */

/** A document whose new style elements carry the page's nonce. */
export function documentWithNonce(): Document {
  const nonce = document.querySelector<HTMLMetaElement>("meta[name=style-nonce]")?.content;
  const createElement = (tag: string) =>
    Object.assign(document.createElement(tag), tag === "style" && { nonce });
  return new Proxy(document, {
    get(target, key) {
      const member: unknown = key === "createElement" ? createElement : Reflect.get(target, key);
      return typeof member === "function" ? (member.bind(target) as unknown) : member;
    },
  });
}

/** It sets 24-bit colours as an attribute, on spans that it makes from the real document. */
export function allowSpanColours(): void {
  HTMLSpanElement.prototype.setAttribute = function (this: HTMLSpanElement, name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };
}
