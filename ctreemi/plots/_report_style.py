"""The report's style: for a laptop, then a phone, then paper."""

from ctreemi._tree.figures import COLOURS
from ctreemi.tables._markup import TABLE_STYLE

STYLE = (
    TABLE_STYLE
    + f":root {{ --observed: {COLOURS[0]}; --imputed: {COLOURS[5]}; }}"
    + """
body { font: 16px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 64rem;
       margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.5rem; line-height: 1.25; margin-bottom: 0.3rem; }
h2 { font-size: 1.25rem; margin-top: 2rem; border-bottom: 1px solid #ccc; break-after: avoid; }
p { max-width: 48rem; }
nav a { margin-right: 1rem; color: var(--observed); white-space: nowrap; }
.wide { overflow-x: auto; }
table { font-size: 0.9rem; }
tbody tr + tr { border-top: 1px solid #e4e4e4; }
tbody .prose { overflow-wrap: anywhere; min-width: 8rem; }
td.number { white-space: nowrap; }
.listing table { width: 100%; }
.listing tbody th { width: 40%; }
img { max-width: 100%; }
summary { cursor: pointer; }

.outline { font-size: 0.92rem; }
.outline summary, .outline .leaf { padding: 0.2rem 0; }
.outline .children { margin-left: 0.3rem; padding-left: 0.9rem; border-left: 1px solid #bbb; }
.outline .children.deep { margin-left: 0; padding-left: 0; border-left: 0; }
.outline span { color: #555; }

.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(13rem, 1fr)); gap: 1rem; }
.charts figure { margin: 0; font-size: 0.8rem; break-inside: avoid; }
.charts svg { width: 100%; height: 3.5rem; border-bottom: 1px solid #999; display: block; }
.charts polyline { fill: none; stroke: currentColor; stroke-width: 1.5;
                   vector-effect: non-scaling-stroke; }
.charts polyline.imputed { stroke-dasharray: 4 2; }
.charts polyline.chain { color: #555; stroke-width: 0.6; opacity: 0.6; }
.ends { display: flex; justify-content: space-between; gap: 0.5rem; color: #555; }
.bar { border-top: 4px solid; margin-bottom: 1px; }
.observed { color: var(--observed); }
.imputed { color: var(--imputed); }

@media screen and (max-width: 44rem) {
  .listing table, .listing tbody, .listing tr, .listing th, .listing caption { display: block; }
  .listing table { border: 0; }
  .listing thead { display: none; }
  .listing tr { padding: 0.5rem 0; border-top: 1px solid #999; }
  .listing tbody th { font-weight: 600; padding: 0; }
  .listing td { display: flex; justify-content: space-between; gap: 1rem; padding: 0; }
  .listing td::before { content: attr(data-heading); color: #555; text-align: left; flex: 1 0 35%; }
  .listing td.number { white-space: normal; }
  .listing tbody th { width: auto; }
  .grid tr > :first-child { position: sticky; left: 0; background: #fff; }
  .outline .children { margin-left: 0.1rem; padding-left: 0.5rem; }
}
@page { margin: 16mm; }
@media print {
  html { font-size: 13px; }
  body { font-size: 1rem; max-width: none; margin: 0; padding: 0; }
  nav { display: none; }
  table { font-size: 0.8rem; }
  th, td { padding-inline: 0.35rem; }
  h2 + p { break-after: avoid; }
  .wide { overflow: visible; }
  tr, img, .leaf { break-inside: avoid; }
  img { max-height: 235mm; }
  details::details-content { content-visibility: visible; }
}
"""
)
