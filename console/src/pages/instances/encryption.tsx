import type { Schemas } from "../../api/client";
import { duration, percent, rate, size } from "../../ui/format";
import { Card, Notice } from "../../ui/page";
import { Facts, Numbers, When } from "../../ui/values";
import { hindrance, isConverting } from "./disk-work";
import { EncryptionActions } from "./encryption-actions";
import type { Instance } from "./instance-list";

type Conversion = Schemas["ConversionAction"];
type Props = { instance: Instance };

/** What lies behind the boundary, and what ahead of it. */
const SIDES: Record<Conversion, [string, string]> = {
  encrypt: ["Encrypted", "Plaintext"],
  decrypt: ["Plaintext", "Encrypted"],
  rekey: ["Under the new key", "Under the old key"],
};

export function Encryption({ instance }: Props) {
  const { encryption, actions, conversion_limits: limits } = instance;
  if (!encryption && !actions.includes("encrypt")) return null;
  return (
    <Card title="Encryption" actions={<EncryptionActions instance={instance} />}>
      {encryption?.conversion ? (
        <Boundary instance={instance} conversion={encryption.conversion} />
      ) : (
        <Notice tone="warn">{limits.paused && "The next conversion will begin paused."}</Notice>
      )}
      {encryption ? (
        <Cipher {...encryption} />
      ) : (
        <p className="muted">The disk is not encrypted.</p>
      )}
    </Card>
  );
}

function Boundary({ instance, conversion }: Props & { conversion: Conversion }) {
  const { conversion_limits: limits, encryption } = instance;
  const progress = encryption?.progress;
  const { converted_bytes: done = 0, total_bytes: total = 0 } = progress ?? {};
  const speed = isConverting(instance) && !limits.paused ? progress?.bytes_per_second : undefined;
  const [behind, ahead] = SIDES[conversion];
  return (
    <>
      <Numbers
        numbers={{
          Converted: percent(done, total),
          Speed: speed !== undefined && rate(speed),
          "Time left": !!speed && duration((total - done) / speed),
          "Speed limit": limits.bytes_per_second === null ? "None" : rate(limits.bytes_per_second),
          "CPU cap": `${limits.cpu_percent}%`,
        }}
      />
      <div className="boundary">
        <progress aria-label="Boundary" value={done} max={total || 1} />
        {progress && (
          <div className="axis">
            <span>
              {behind}: {size(done)}
            </span>
            <span>
              {ahead}: {size(total - done)}
            </span>
          </div>
        )}
      </div>
      <p role="status">{hindrance(instance) || "Converting at full speed."}</p>
    </>
  );
}

function Cipher(encryption: Schemas["EncryptionOut"]) {
  const { key_id, aes_ni, hidden_nic, uncovered_disks, reported_at } = encryption;
  return (
    <Facts
      facts={{
        "Key id": key_id && <code>{key_id}</code>,
        "AES-NI": aes_ni !== null && (aes_ni ? "yes" : "no, so the cipher is slower"),
        "NIC the OS lost": hidden_nic && <code>{hidden_nic}</code>,
        "Disks not covered":
          uncovered_disks.length > 0 &&
          uncovered_disks.map(({ model, serial, size_bytes }, index) => (
            <div key={index}>
              {size_bytes === null ? (
                <>Any disk on {model}, which firmware cannot read</>
              ) : (
                <>
                  {model} <code>{serial}</code>, {size(size_bytes)}, in plaintext
                </>
              )}
            </div>
          )),
        "Last report": <When at={reported_at} />,
      }}
    />
  );
}
